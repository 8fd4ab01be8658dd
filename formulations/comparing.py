compare = path = None
