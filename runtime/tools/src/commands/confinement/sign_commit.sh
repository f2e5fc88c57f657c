#!/usr/bin/env bash
# Takes the place of GnuPG for git in a sandbox, and has Troupe sign outside it.
if [[ " $* " != *" -bsau "* ]]; then
  echo "signatures cannot be checked in the sandbox, which hides the keyring" >&2
  exit 1
fi
exec 3<> "/dev/tcp/127.0.0.1/$TROUPE_SIGNER_PORT" || exit 1
{
  echo "$TROUPE_SIGNER_TICKET"
  cat
  printf '\0'
} >&3
read -r outcome <&3
if [[ $outcome != signed ]]; then
  cat <&3 >&2
  exit 1
fi
cat <&3
printf '\n[GNUPG:] SIG_CREATED \n' >&2
