"""What a build does only for Huawei's installers."""
