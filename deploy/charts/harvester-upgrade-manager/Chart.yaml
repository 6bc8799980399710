apiVersion: v2
name: harvester-upgrade-manager
description: Upgrades a Harvester cluster from an UpgradePlan
type: application
version: 0.0.0-dev
appVersion: dev
home: https://github.com/harvester/upgrade-manager
