"""Known vulnerabilities of a build, and the papers that go with a transfer. All of it offline."""
