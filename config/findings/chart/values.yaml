# The one chart of the Helm findings. `finding` chooses a template, and `upgraded` its version.
finding: ""
upgraded: false
