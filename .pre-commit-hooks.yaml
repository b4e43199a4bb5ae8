- id: lspfleet
  name: lspfleet
  description: Refuse a commit that brings new errors, in any file of the project.
  entry: lspfleet check --staged
  # The fleet is one for each user, so it is the installed lspfleet that must answer.
  language: system
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
