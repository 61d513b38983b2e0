"""Container images: their archives, and the engines that run them."""
