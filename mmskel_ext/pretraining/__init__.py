"""Contrastive pretraining of any backbone on unlabeled clips or recordings."""
