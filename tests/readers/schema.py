"""Validates TOML files against a JSON Schema, and prints the errors of each."""

import json
import sys
import tomllib
from pathlib import Path

from jsonschema import Draft7Validator

schema, *files = map(Path, sys.argv[1:])
Draft7Validator.check_schema(json.loads(schema.read_text()))
validator = Draft7Validator(json.loads(schema.read_text()))
errors = {
    str(file): [error.message for error in validator.iter_errors(tomllib.loads(file.read_text()))]
    for file in files
}
print(json.dumps({file: messages for file, messages in errors.items() if messages}))
