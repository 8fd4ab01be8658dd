def new_job(*a): raise NotImplementedError("The solving core is being written.")
