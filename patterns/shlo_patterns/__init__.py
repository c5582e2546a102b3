"""The rewrite patterns behind `shlo_passes`. Private: `shlo_passes` exports what is public."""
