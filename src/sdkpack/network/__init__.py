"""HTTP as the site has set it up, for downloads and uploads alike."""
