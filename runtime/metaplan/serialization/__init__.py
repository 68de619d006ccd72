"""File formats: the artifact container, validated field access, migrations and episode logs."""
