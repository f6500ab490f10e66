# For the token of token.yaml. The files that it names are beside it.
apiVersion: v1
kind: Config
current-context: holdall
contexts:
  - name: holdall
    context: {cluster: holdall, user: holdall}
clusters:
  - name: holdall
    cluster:
      server: https://127.0.0.1:6443
      certificate-authority: ca.crt
users:
  - name: holdall
    user:
      tokenFile: token
