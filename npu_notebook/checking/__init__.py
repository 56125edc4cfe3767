"""The verdict. It only joins what the layers below find."""
