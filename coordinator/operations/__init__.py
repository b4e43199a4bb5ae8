"""The requests that are answered within their call: claims, checks, navigation and moves."""
