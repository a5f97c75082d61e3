"""The review page: a local server, and in `templates/` the page that it sends."""
