variable "program" {
  description = "The static drainpipe-relay binary: a file here, or a URL that the controller fetches."
  type        = string
  nullable    = false
}

variable "sha256" {
  description = "The program's SHA-256 sum. A URL needs it."
  type        = string
  default     = null
}

variable "ssh" {
  description = "How to log in to the controller. Leave it out to install by cloud-init."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "machine_id" {
  description = "The controller resource's id. When it changes, the relay is installed again."
  type        = string
  default     = null
}

# The two consents have no default: a destroy provisioner runs as it was stored, so no flag can be added once it refuses.

variable "force" {
  description = "Whether a drain may evict a pod that no controller will recreate."
  type        = bool
  nullable    = false
}

variable "delete_emptydir_data" {
  description = "Whether a drain may evict a pod that has data in an emptyDir."
  type        = bool
  nullable    = false
}

variable "authorized_keys" {
  description = "The operators' public keys, as lines of an OpenSSH authorized_keys file."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for keys in var.authorized_keys : can(regex("(ssh|ecdsa|sk)-\\S+\\s+AAAA", keys))])
    error_message = "Each entry of authorized_keys must be a public key, such as file(\"~/.ssh/id_ed25519.pub\"): not a path, and not a private key."
  }
}

variable "allow_self_removal" {
  description = "Whether a node may delete its own Node with no operator key, as on_shutdown = \"remove\" does."
  type        = bool
  default     = null
}

variable "kubeconfig" {
  description = "The relay's kubeconfig on the controller, where it is not in the distribution's usual place."
  type        = string
  default     = null
}

variable "listen" {
  description = "ADDRESS:PORT to listen on."
  type        = string
  default     = null

  validation {
    condition     = var.listen == null || can(regex("^\\S+:\\d+$", var.listen))
    error_message = "listen must be ADDRESS:PORT, such as 10.0.0.2:7422."
  }
}

variable "advertise" {
  description = "HOST:PORT at which the workers reach this relay."
  type        = string
  default     = null

  validation {
    condition     = var.advertise == null || can(regex("^\\S+:\\d+$", var.advertise))
    error_message = "advertise must be HOST:PORT, such as controller.internal:7422."
  }
}

variable "metrics_listen" {
  description = "ADDRESS:PORT for metrics and the health check."
  type        = string
  default     = null

  validation {
    condition     = var.metrics_listen == null || can(regex("^\\S+:\\d+$", var.metrics_listen))
    error_message = "metrics_listen must be ADDRESS:PORT, such as 127.0.0.1:9422."
  }
}
