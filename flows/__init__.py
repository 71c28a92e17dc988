"""What a person starts: the command line, the Prefect flow and the bridge to DVC."""
