method: x
causes: []
