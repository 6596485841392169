"""AWS's cross-field rules, lint rules, the project's policies, manifests' tests and cost. No I/O."""
