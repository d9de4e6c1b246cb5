"""Skeleton rendering that needs only Pillow: contact sheets, GIF animations and video overlays."""
