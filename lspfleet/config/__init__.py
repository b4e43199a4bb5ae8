"""Settings, the catalog of languages and servers, and the choice of a server for a file."""
