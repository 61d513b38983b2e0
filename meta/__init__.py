"""Tables of what each vendor published; docs/formats.md describes them."""
