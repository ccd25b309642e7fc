# The budgets of every deployment in this folder. Secrets come from the environment.
# With no limits listed they are learned; docs/configuration.md has the settings.
budgets:
  - name: openai
  - name: anthropic
  - name: github
