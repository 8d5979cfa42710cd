"""What users say about a column when its bare name is not enough."""
