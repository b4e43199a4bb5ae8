"""From a request's paths to their servers: sorting them into groups, and asking a worker."""
