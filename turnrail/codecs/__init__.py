"""The syntaxes of a call's arguments. Each codec holds its grammar rules beside its streaming reader."""
