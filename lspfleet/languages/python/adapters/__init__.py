"""Language servers for checkers that have none. The checker's own Python runs them."""
