"""Controlled changes to a reduced case, and to the original: findings and workarounds."""
