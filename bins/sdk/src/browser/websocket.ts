import { type Dial, disconnected, type Endpoint, unreachable, urlOf } from "../transport.js";

export function dialWebSocket(endpoint: Endpoint): Dial {
  const url = urlOf(endpoint);
  return (receiver) => {
    // A page cannot set headers, and a token in the URL would end up in logs.
    const socket = new WebSocket(url, ["troupe", `token.${endpoint.token}`]);
    let unsent: string[] | undefined = [];
    socket.onopen = () => {
      unsent?.forEach((message) => socket.send(message));
      unsent = undefined;
    };
    socket.onmessage = ({ data }) => receiver.message(String(data));
    socket.onclose = () => {
      // Browsers do not tell a page why a handshake failed.
      const advice =
        "check that it runs, that the token is its own, and that it allows this origin";
      receiver.ended(
        unsent
          ? unreachable(`could not connect to the daemon at ${url.host}: ${advice}`)
          : disconnected(`the connection to the daemon at ${url.host} was lost`),
      );
    };
    return {
      send: (message) => (unsent ? void unsent.push(message) : socket.send(message)),
      close: () => socket.close(),
    };
  };
}
