# Puts quoted assignments in front of a shell script. No value reaches a shell in any other way.

variable "file" {
  type = string
}

variable "variables" {
  type = map(string)
}

output "lines" {
  value = concat(
    # `sudo` leaves these out on some distributions, so the scripts hand it their own PATH.
    ["PATH=$PATH:/usr/local/bin:/opt/bin"],
    [for name, value in var.variables : "${name}='${replace(value == null ? "" : value, "'", "'\\''")}'"],
    # Git on Windows may check the script out with CRLF.
    [for line in regexall("[^\r\n]+", file(var.file)) : line if !startswith(trimspace(line), "#")],
  )
}
