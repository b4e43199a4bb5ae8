"""Small tools that every layer may use. They know nothing of fleets or servers."""
