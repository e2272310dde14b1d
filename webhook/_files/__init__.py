"""Reading YAML and JSON the way kubectl does."""
