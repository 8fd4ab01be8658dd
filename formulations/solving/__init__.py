"""The methods that propose answers, and the plan that tries them in turn."""
