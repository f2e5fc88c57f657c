// The tests import the SDK through this, so that it is resolved as in a user's project.
export * from "troupe-sdk";
