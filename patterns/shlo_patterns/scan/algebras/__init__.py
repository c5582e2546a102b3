"""The algebras in which the steps of a loop compose associatively."""
