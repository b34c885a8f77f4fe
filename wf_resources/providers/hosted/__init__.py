"""Models behind an HTTP API. Each wire knows one vendor's format; all else here is the same for every vendor."""
