"""The public functions and classes, a module for each job. `fedflight` itself lists them."""
