"""What every pattern stands on: the host's bindings, types, the builder and the rewrite driver."""
