"""The stages of compilation: model selection, retraining from logs, and ranges of epsilon."""
