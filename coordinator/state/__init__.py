"""The ledger, and the decisions that change it. Nothing here waits or touches a process."""
