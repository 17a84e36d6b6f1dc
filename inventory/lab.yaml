# Set PI5_HOST or M5_HOST to an ssh alias or user@host, and that board joins the run.
kernels: [vec_add]
devices:
  pi5:          {host: "${PI5_HOST}", profile: raspberry-pi-5, optional: true}
  m5:           {host: "${M5_HOST}", profile: apple-m5, optional: true}
  this-machine: {transport: local}
  a76-emulated: {transport: qemu, profile: raspberry-pi-5, optional: true}
