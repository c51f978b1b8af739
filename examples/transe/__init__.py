"""Trains TransE embeddings on a folder of triples."""
