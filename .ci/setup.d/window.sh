# The window: a real browser, a screen with a window manager, and a session bus.
apt_install chromium xvfb openbox xdotool dbus-daemon tmux
