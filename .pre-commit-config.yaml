# The hooks use the tools of the active environment: pip install -e ".[dev]"
repos:
  - repo: local
    hooks:
      - {id: ruff-format, name: ruff format, entry: ruff format, language: system, types_or: [python, jupyter]}
      - {id: ruff-check, name: ruff check, entry: ruff check --fix, language: system, types_or: [python, jupyter]}
      - {id: mypy, name: mypy, entry: mypy, language: system, files: ^megdask/, pass_filenames: false}
      - {id: imports, name: import rules, entry: lint-imports, language: system, files: ^megdask/, pass_filenames: false}
