# Loops an example chart with the action in this repository. actionlint checks the action through it.
name: charts

on:
  pull_request:
    paths: [action.yml, "action/**", "scenarios/charts/web/**"]

permissions:
  contents: read

jobs:
  charts:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with:
          charts: scenarios/charts/web
          base: ""
          flags: --iterations 2
