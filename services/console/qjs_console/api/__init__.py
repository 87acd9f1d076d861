"""HTTP routes: who may call which operation."""
