"""Results as plain text and as static HTML."""
