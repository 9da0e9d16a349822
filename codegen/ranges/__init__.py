"""Every case and kernel variant that a range of sizes needs, found without trying each size."""
