name: orch nightly

on:
  schedule:
    - cron: "<< workflow.at_utc.minute >> << workflow.at_utc.hour >> * * *" # UTC
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: << name >>

jobs:
  nightly:
    # Results stay on the runner's disk. Among several runners, add a label that only one has.
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Install orch
        run: |
          python3 -m venv "$RUNNER_TEMP/orch"
          "$RUNNER_TEMP/orch/bin/pip" install << workflow.requirement|step_word >>

      - name: Measure and compare
        env:
{% for secret in workflow.secrets %}
          << secret >>: ${{ secrets.<< secret >> }}
{% endfor %}
        run: |
          # Outside the workspace, which every checkout empties.
{% if workflow.results.startswith("/") %}
          results=<< workflow.results|step_word >>
{% else %}
          results="$HOME/<< name >>/$GITHUB_REPOSITORY"/<< workflow.results|step_word >>
{% endif %}
{% if workflow.folder != "." %}
          cd << ("./" ~ workflow.folder)|step_word >>
{% endif %}
          "$RUNNER_TEMP/orch/bin/orch" nightly --results "$results" --html "$RUNNER_TEMP/<< name >>.html"<< " " if workflow.arguments else "" >><< workflow.arguments|map("step_word")|join(" ") >>

      - name: Keep the page
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: << name >>
          path: ${{ runner.temp }}/<< name >>.html
          if-no-files-found: ignore
