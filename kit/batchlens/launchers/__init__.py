"""A setup in; a server with a URL and a log out. Where the server runs is the launcher's business alone."""
