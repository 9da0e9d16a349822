"""`infer`, and the forms that its report takes."""
