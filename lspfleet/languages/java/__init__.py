"""Java, checked by jdtls."""
