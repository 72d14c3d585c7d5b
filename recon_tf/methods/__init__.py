"""The ways to reconstruct, classical and learned."""
